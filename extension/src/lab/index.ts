import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { ICommandPalette, showErrorMessage } from "@jupyterlab/apputils";
import { ILauncher } from "@jupyterlab/launcher";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { modelIcon, tutorialIcon } from "./icons";
import { ModelList } from "./models";
import { Server } from "./server";

const CATEGORY = "Net Workbench";
const NEW_NOTEBOOK = "net-workbench:new-notebook";
const OPEN_TUTORIAL = "net-workbench:open-tutorial";

/** The code is left for the user to run, because opening a model sets its lanes going. */
async function newNotebook(app: JupyterFrontEnd, model: string, cwd?: string) {
  const panel: NotebookPanel = await app.commands.execute("notebook:create-new", {
    cwd,
    kernelName: app.serviceManager.kernelspecs.specs?.default,
  });
  await panel.context.ready;
  // Every escape that JSON.stringify writes means the same in a Python string.
  const source = `import workbench as wb\n\nm = wb.open(${JSON.stringify(model)})\nm`;
  panel.content.widgets[0]?.model.sharedModel.setSource(source);
  // Saved any earlier, the notebook would name no kernel.
  await panel.sessionContext.ready;
  await panel.sessionContext.session?.kernel?.info;
  await panel.context.save();
  return panel;
}

function activate(
  app: JupyterFrontEnd,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
): void {
  const server = new Server(app.serviceManager.serverSettings);

  app.commands.addCommand(NEW_NOTEBOOK, {
    label: ({ isPalette }) => (isPalette ? "New Net Workbench Notebook" : "New model"),
    caption: "Start a notebook on a Net Workbench model",
    icon: ({ isPalette }) => (isPalette ? undefined : modelIcon),
    execute: async ({ cwd }) => {
      const taken = new Set((await server.models()).map(({ name }) => name));
      let name = "untitled";
      for (let number = 2; taken.has(name); number++) name = `untitled-${number}`;
      return newNotebook(app, name, cwd as string | undefined);
    },
  });
  app.commands.addCommand(OPEN_TUTORIAL, {
    label: ({ isPalette }) => (isPalette ? "Open the Net Workbench Tutorial" : "Tutorial"),
    caption: "Triage support tickets on a live canvas",
    icon: ({ isPalette }) => (isPalette ? undefined : tutorialIcon),
    execute: async () =>
      app.commands.execute("docmanager:open", { path: await server.copyTutorials() }),
  });
  for (const [rank, command] of [NEW_NOTEBOOK, OPEN_TUTORIAL].entries()) {
    launcher?.add({ command, category: CATEGORY, categoryRank: 10, rank });
    palette?.addItem({ command, category: CATEGORY, args: { isPalette: true } });
  }

  const list = new ModelList(server, (name) =>
    newNotebook(app, name).catch((error) => showErrorMessage(`Cannot open ${name}`, error)),
  );
  app.shell.add(list, "left", { rank: 250 });
  restorer?.add(list, list.id);
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "net-workbench:plugin",
  description: "Launcher cards and a list of models.",
  autoStart: true,
  optional: [ILauncher, ICommandPalette, ILayoutRestorer],
  activate,
};

export default plugin;
