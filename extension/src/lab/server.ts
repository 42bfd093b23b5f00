import { URLExt } from "@jupyterlab/coreutils";
import { ServerConnection } from "@jupyterlab/services";

export interface ModelFile {
  name: string;
  path: string;
  size: number;
  /** Seconds since the epoch. */
  modified: number;
}

/** The endpoints of `workbench.server.jupyter`. */
export class Server {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  async models(): Promise<ModelFile[]> {
    return (await this.request<{ models: ModelFile[] }>("GET", "models")).models;
  }

  /** Copies the tutorials that are missing, and returns the path of the first. */
  async copyTutorials(): Promise<string> {
    return (await this.request<{ path: string }>("POST", "tutorials")).path;
  }

  private async request<T>(method: string, endpoint: string): Promise<T> {
    const url = URLExt.join(this.settings.baseUrl, "net-workbench", endpoint);
    const response = await ServerConnection.makeRequest(url, { method }, this.settings);
    if (!response.ok) throw await ServerConnection.ResponseError.create(response);
    return response.json();
  }
}
